"""Results as files for people: the HTML report, tables for papers, and exports."""
