"""What `import treecli` offers: a module for each command, with a function of its name."""
