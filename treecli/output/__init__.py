"""Run folders, terminal tables, plots, reports and exports."""
