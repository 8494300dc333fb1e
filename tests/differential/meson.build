executable('frame-requests', 'frame_requests.c', dependencies: http)
