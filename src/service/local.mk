libheadgate_a_SOURCES += \
	src/service/client_folder.c src/service/client_folder.h \
	src/service/control.c src/service/control.h \
	src/service/control_orders.c src/service/control_orders.h \
	src/service/control_socket.c src/service/control_socket.h \
	src/service/idle_exit.c src/service/idle_exit.h \
	src/service/listeners.c src/service/listeners.h \
	src/service/manager.c src/service/manager.h \
	src/service/publication.c src/service/publication.h \
	src/service/service.c src/service/service.h \
	src/service/socket.c src/service/socket.h \
	src/service/state_file.c src/service/state_file.h
