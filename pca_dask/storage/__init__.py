"""Where output may go, how it is committed, and the files that we write."""
