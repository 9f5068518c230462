# Wealth (W) raises both medication (X) and health (Y). Medication itself does nothing.
W := Bernoulli(0.1)
X := W + Normal(0, 1)
Y := W + Normal(0, 1)
