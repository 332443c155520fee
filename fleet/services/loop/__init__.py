"""The work that workers do: reading a cluster and acting on the result, and running approved plans."""
