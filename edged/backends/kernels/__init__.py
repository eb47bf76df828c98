"""Triton kernels for the `cuda` back end. They use nothing that Orin (sm_87) lacks.

Triton reads annotations as its own types, so pointers and sizes have none.
"""
