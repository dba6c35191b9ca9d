"""Methods that train several adapters apart, and then join them or choose among them."""
