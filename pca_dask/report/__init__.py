"""Pictures of a model and its rows, and the page that holds them."""
