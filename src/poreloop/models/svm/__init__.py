"""The 2007 paper's support vector machine, its kernels and its choice of features."""
