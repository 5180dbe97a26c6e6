admin:
	listen: 127.0.0.1:1
	# a comment may
	token: hunter2
