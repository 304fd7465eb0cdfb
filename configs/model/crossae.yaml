# Autoencoders that rebuild each view from the others.
name: crossae
