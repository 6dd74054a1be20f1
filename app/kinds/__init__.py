"""One package a kind of model. `registry` lists them."""
