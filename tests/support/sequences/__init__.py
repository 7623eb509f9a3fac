"""The model behind tests/test_sequences.py.

packages.py    what can be installed
state.py       what the user has, has asked for, and is owed
steps.py       what users do; a new command is a function here and a rule in the test
invariants.py  what holds after every step
"""
