# A scripted model, for anyone who opens the project before connecting a real one.
rules:
  - reply: I am a scripted model. Connect a real one to talk to this team.
