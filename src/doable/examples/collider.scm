# Skill (X) and height (Y) are independent, and either helps to get into the league.
X := Normal(0, 1)
Y := Normal(0, 1)
NBA := 2*X + 2*Y + Normal(0, 1) > 3
