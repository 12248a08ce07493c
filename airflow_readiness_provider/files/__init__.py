"""What back ends that keep files share, as inputs and as stores."""
