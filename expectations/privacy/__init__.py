"""The privacy gate: attacks that must do no better on training people than on control people."""
