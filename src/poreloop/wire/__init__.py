"""What a daemon and its clients say to each other, and how they find each other."""
