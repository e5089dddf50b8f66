"""W2VV++ (Li et al., 2019), as in sections 3 and 4.1 of Lokoč et al., 2020."""
