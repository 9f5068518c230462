# An invented clinic, to draw person-period rows from. A drug goes to those whose blood pressure is high, and lowers it.
# Pressure is in standard deviations above the goal. Frailty raises it, and the risk of a stroke, and is not recorded.
latent Frailty
Frailty := Normal(0, 1)
Age := Uniform(45, 85)
Pressure[t] := 0.6*Pressure[t-1] - 0.5*Drug[t-1] + 0.02*(Age - 60) + 0.5*Frailty + Normal(0, 0.7)
Drug[t] := Bernoulli(logistic(0.9*Pressure[t] + 4*Drug[t-1] - 1.4))
Lost[t] := Bernoulli(logistic(0.4*Pressure[t] - 0.3*Drug[t] - 3.5))
Stroke[t] := Bernoulli(logistic(0.5*Pressure[t] + 0.03*(Age - 60) + 0.4*Frailty - 0.3*Drug[t] - 3.3))
Stroke[t] [event]; Lost[t] [censoring]
