"""Sources that turn images into superpixel graphs."""
