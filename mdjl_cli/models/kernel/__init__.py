"""Kernel methods: support vector machines and multiple kernel learning."""
