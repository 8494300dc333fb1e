"""Seeded recordings of floods and of a sale, with what a gateway must count for each."""
