"""The steps of a day, each a tab beside the plots: the pore, recording, the model and the program."""
