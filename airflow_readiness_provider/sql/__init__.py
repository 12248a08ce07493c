"""What back ends that keep tables share, as inputs and as stores."""
