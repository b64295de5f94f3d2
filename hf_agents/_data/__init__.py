"""The dataset that environments and logs both fill, and the problem that it belongs to."""
