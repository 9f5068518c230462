"""Recovery from selection and from missing cells: formulas whose terms the rows at hand, or a census, can give."""
