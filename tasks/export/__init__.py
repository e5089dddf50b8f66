"""What leaves the catalog: tables for other systems, edit lists and cuts."""
