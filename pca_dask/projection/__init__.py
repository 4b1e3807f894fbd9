"""Functions of a block of rows: scores, reconstructions, residuals and likelihoods."""
