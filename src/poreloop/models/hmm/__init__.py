"""The 2007 paper's hidden Markov model, and the features that it gives."""
