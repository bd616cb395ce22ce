"""What is minimised: the data, the loss, the regularisation, and their derivatives."""
