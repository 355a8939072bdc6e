"""A schedule whose training runs grow longer until a candidate has learned."""
