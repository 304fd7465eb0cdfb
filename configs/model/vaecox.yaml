# A variational autoencoder, then tuned on the Cox loss.
name: vaecox
