"""One file for each way in which a stream takes in a batch."""
