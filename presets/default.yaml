version: 1
description: A five-piece band that follows the video closely. Every parameter is at its default.
