"""Big queries: resource groups, the queue, spilling and the cluster."""
