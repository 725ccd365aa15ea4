"""Where runs and plan decisions are kept: traces in a folder, and tables that index them."""
