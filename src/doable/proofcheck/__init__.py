"""An independent checker of proofs. It knows graphs and expressions, and nothing of how proofs are found."""
