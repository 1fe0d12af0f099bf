libheadgate_a_SOURCES += \
	src/service/control.c src/service/control.h \
	src/service/control_orders.c src/service/control_orders.h \
	src/service/control_socket.c src/service/control_socket.h \
	src/service/service.h
