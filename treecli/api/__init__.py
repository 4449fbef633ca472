"""What `import treecli` offers: each command as a function on data frames or files."""
