"""Problems to search: each turns parameters into a scene, a picture, a prediction and an error."""
