"""Training that makes the routing meaningful, with plain `compile` and `fit`."""
