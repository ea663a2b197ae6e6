"""The label model: which labels are wrong, what they should be, and what to ask a reviewer next.

It works on tensors in the CPU's memory, and knows nothing of files, settings or ranks. `docs/label-model.md` states
its objective. Start reading at `model.py`.
"""
