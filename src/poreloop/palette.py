"""Colours that colour-blind people can tell apart (Okabe and Ito's), for every plot and window."""

CLASS_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
UNLABELLED_COLOUR = "#8C8C8C"
