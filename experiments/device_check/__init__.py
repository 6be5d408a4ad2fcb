"""`experiments/accelerator_check`: `rows` holds the right answers, and `stages` plays them."""
