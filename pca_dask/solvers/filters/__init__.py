"""Scores of features against class labels, from mergeable summaries, and searches on them."""
