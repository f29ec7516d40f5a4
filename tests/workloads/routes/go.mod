module routes

go 1.18
