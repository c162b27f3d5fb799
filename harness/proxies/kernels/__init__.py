"""Faster CPU stand-ins for convolution, batch norm and average pooling, on channels-last tensors.

Their forward passes round exactly as torch's do on ordinary contiguous tensors. That matters: in a deep
untrained network a last-digit difference flips ReLUs, and moves grasp and plain by several percent.
Their backward passes only have to be accurate, and are correct up to grasp's second derivative.
"""
