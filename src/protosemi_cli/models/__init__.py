"""Networks behind one interface: inputs -> (logits, embedding).

Images arrive as [n, size, size, 3] with values from 0 to 255. Each network normalises its own input.
"""
