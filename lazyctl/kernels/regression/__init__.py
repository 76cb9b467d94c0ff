"""Local polynomial fits, validated by PRESS."""
