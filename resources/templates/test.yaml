description: $description

message: Hello

expect:
  status: done
