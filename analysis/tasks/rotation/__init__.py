"""Mental rotation: RT over angle, and how participants rotate an object."""
