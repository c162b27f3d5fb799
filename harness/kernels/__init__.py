"""Faster stand-ins for torch's layers, on channels-last tensors.

The proxies' batch_norm, convolution and pooling round their forward passes exactly as torch's
do on ordinary contiguous tensors. That matters: in a deep untrained network a last-digit difference flips
ReLUs, and moves grasp and plain by several percent. Their backward passes only have to be accurate, and are
correct up to grasp's second derivative. The supernet's cell (mixed_cell) has first derivatives only.
"""
